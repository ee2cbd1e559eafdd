// Shortcuts that leave to the focused control the keys that it uses itself.

const TYPED_IN = "textarea, select, [contenteditable], input:not([type=checkbox], [type=radio], [type=range])";

function usesKey(target, key) {
  if (key === "Escape") return false;
  if (target.matches(TYPED_IN)) return true;
  if (key === " ") return target.matches("button, summary, [type=checkbox], [type=radio]");
  if (key === "Enter") return target.matches("button, summary, a");
  return /^(Arrow|Home|End|Page)/.test(key) && target.matches("[type=range], [type=radio]");
}

// `actions` are by KeyboardEvent.key, and get the event. With Ctrl or Cmd held, the name is like "Ctrl+z".
export function bindKeys(actions, active = () => true) {
  addEventListener("keydown", (event) => {
    const action = actions[`${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.key}`];
    if (!action || event.altKey || event.defaultPrevented || !active() || usesKey(event.target, event.key)) return;
    event.preventDefault();
    action(event);
  });
}
