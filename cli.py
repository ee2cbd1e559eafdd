"""The `tats` command: each of commands/ parses, calls and prints. It imports its own work late."""

import atexit
import gc
import io
import signal
import sys
from contextlib import suppress

import click

from tats.commands import demo, detection, extraction, inspection, recognition, review, study, training
from tats.errors import TatsError, lacks_memory
from tats.runtime.progress import note, plain_lines

_RESUMABLE = ("extract", "train", "sweep", "reproduce", "demo")


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tats")
def commands() -> None:
    """Recognise new actions in video from a few examples.

    \b
    Example:
      tats extract my_videos --store stores/mine
      tats train
      tats eval --run runs/mine
    """


for module in (extraction, training, recognition, review, study, inspection, detection, demo):
    for command in module.COMMANDS:
        commands.add_command(command)


def main() -> None:
    atexit.register(gc.freeze)  # Collecting torch's and transformers' objects on the way out takes a second.
    # A scheduler's warning and a closed terminal also save finished work, unless nohup has asked to go on.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name should not fail a finished job in an ASCII locale.
    try:
        sys.exit(commands.main(prog_name="tats", standalone_mode=False))
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        note(usage.getvalue().rstrip())
        sys.exit(error.exit_code)
    except click.Abort:
        resumes = next((word for word in sys.argv[1:] if word != "stad"), None) in _RESUMABLE
        saved = " Finished work is saved; run the same command again to resume."
        with suppress(OSError):  # The terminal may be gone.
            note("Interrupted." + saved * resumes)
        sys.exit(130)
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        sys.exit(plain_lines(f"Error: {message}"))


def _explained(error: Exception) -> str | None:
    """None for a fault in tats itself, whose traceback should be seen."""
    if isinstance(error, TatsError):
        return str(error)
    if lacks_memory(error):
        return "There is not enough memory. Close other programs, raise this job's limit, or give it less at a time."
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Check the path, its permissions and the free space."
    return None


if __name__ == "__main__":
    main()
