import { element } from "../../web/dom.js";

function unpacked(text, Kind = Uint8Array) {
  return new Kind(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

export async function picture(address) {
  const image = element("img", { src: address });
  await image.decode();
  return image;
}

// A clip's arrays. Steps are positions of the paths; every stride-th is a sampled frame, which has tokens.
export class Clip {
  constructor(answer) {
    Object.assign(this, answer);
    this.paths = unpacked(answer.paths, Int16Array);
    this.visible = unpacked(answer.visible);
    [this.samples, this.rows, this.cols] = answer.grid;
    this.steps = answer.frames.length;
    this.points = answer.birth.length;
    this.stride = (this.steps - 1) / (this.samples - 1);
    const colours = unpacked(answer.colours);
    this.tokenPictures = Array.from({ length: this.samples }, (_, sample) => this.tokenPicture(colours, sample));
    this.pictures = this.weights = null;
    // For playing: its own speed, unless that is too fast or too slow to follow.
    this.stepSeconds = Math.min(Math.max((this.seconds.at(-1) - this.seconds[0]) / (this.steps - 1), 0.05), 0.3);
  }

  tokenPicture(colours, sample) {
    const cells = this.rows * this.cols;
    const data = new ImageData(this.cols, this.rows);
    for (let cell = 0; cell < cells; cell++) {
      const from = 3 * (sample * cells + cell);
      data.data.set([...colours.subarray(from, from + 3), 255], 4 * cell);
    }
    const canvas = element("canvas", { width: this.cols, height: this.rows });
    canvas.getContext("2d").putImageData(data, 0, 0);
    return canvas;
  }

  // In fractions of the frame.
  at(step, point) {
    const index = 2 * (step * this.points + point);
    return [this.paths[index] / this.units, this.paths[index + 1] / this.units];
  }

  bornAt(point) {
    return this.stride * this.birth[point];
  }

  state(step, point) {
    if (step < this.bornAt(point)) return "unborn";
    return this.visible[step * this.points + point] ? "visible" : "hidden";
  }

  // In frame sides a second.
  speed(step, point) {
    const [first, last] = [Math.max(step - 2, this.bornAt(point)), Math.min(step + 1, this.steps - 1)];
    const [[x0, y0], [x1, y1]] = [this.at(first, point), this.at(last, point)];
    return Math.hypot(x1 - x0, y1 - y0) / Math.max(this.seconds[last] - this.seconds[first], 1e-3);
  }

  // The patch whose token the model reads: the one under the point, or the nearest if it has left the frame.
  patch(sample, point) {
    const [x, y] = this.at(sample * this.stride, point);
    const within = (value, count) => Math.min(Math.max(Math.floor(value * count), 0), count - 1);
    const [left, top, width, height] = this.region;
    return [within((x - left) / width, this.cols), within((y - top) / height, this.rows)];
  }

  // Left, top, width and height of a block of patches, in a frame of this size.
  patchBox(col, row, cols, rows, frameWidth, frameHeight) {
    const [left, top, width, height] = this.region.map((value, axis) => value * (axis % 2 ? frameHeight : frameWidth));
    const [across, down] = [width / this.cols, height / this.rows];
    return [left + col * across, top + row * down, cols * across, rows * down];
  }
}
