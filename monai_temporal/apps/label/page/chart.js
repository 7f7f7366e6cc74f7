// The course over time: the model's value at each visit, and the readers' grade.

import { percent } from "./dom.js";
import { state } from "./state.js";

const SIZE = { width: 330, height: 140, left: 38, right: 12, top: 22, bottom: 20 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const VALUES = {
  model: (part) => part.prediction?.words.value,
  graded: (part) => part.label?.number ?? part.mine?.number,
};

/** A line for the model and one for the grades, of the chest or of each knee. */
function linesOf(course) {
  const sides = course.at(-1).parts.map(({ side }) => side);
  return sides.flatMap((side) => Object.entries(VALUES).map(([source, valueOf]) => {
    const points = course.map(({ time, parts }) => {
      const part = parts.find((one) => one.side === side || (parts.length === 1 && !(one.side && side)));
      return { time, value: part && valueOf(part) };
    });
    return { source, side: sides.length > 1 ? side : "", points: points.filter(({ value }) => Number.isFinite(value)) };
  }));
}

/** The chart of a course in a list, which is empty where there is nothing to plot. */
export function courseChart(course) {
  if (!course.length) return [];
  const predictions = course.flatMap(({ parts }) => parts).map((part) => part.prediction).filter(Boolean);
  if (predictions.some(({ words }) => words.value === null) && state.setup.classes.length) return []; // no order
  const lines = linesOf(course);
  const values = lines.flatMap(({ points }) => points).map(({ value }) => value);
  if (!values.length) return [];
  const axis = predictions[0]?.words.axis ?? {};
  const [low, high] = axis.limits ?? [Math.min(...values), Math.max(...values)];
  const [first, last] = [course[0], course.at(-1)];
  const { width, height, left, right, top, bottom } = SIZE;
  const across = (time) => left + (width - left - right) * (time - first.time) / (last.time - first.time);
  const down = (value) => height - bottom - (height - top - bottom) * (value - low) / (high - low || 1);

  const chart = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The course over time" });
  for (const tick of new Set([low, (low + high) / 2, high])) {
    const text = axis.percent ? percent(tick) : String(Number(tick.toPrecision(3)));
    chart.append(
      shape("line", { class: "grid", x1: left, x2: width - right, y1: down(tick), y2: down(tick) }),
      shape("text", { x: left - 7, y: down(tick) + 4, "text-anchor": "end" }, text),
    );
  }
  const hasTwoKnees = lines.some(({ side }) => side);
  chart.append(
    shape("text", { x: left, y: height - 3 }, first.when),
    shape("text", { x: width - right, y: height - 3, "text-anchor": "end" }, last.when),
    shape("text", { class: "model", x: left, y: 11 }, axis.name ? `Model: ${axis.name.toLowerCase()}` : ""),
    shape("text", { class: "graded", x: width - right, y: 11, "text-anchor": "end" }, hasTwoKnees ? "Graded · L dashed" : "Graded"),
  );
  for (const { source, side, points } of lines) {
    const places = points.map(({ time, value }) => [across(time), down(value)]);
    chart.append(shape("polyline", { class: `${source} ${side}`, points: places.join(" ") }));
    chart.append(...places.map(([cx, cy]) => shape("circle", { class: source, cx, cy, r: 3 })));
  }
  return [chart];
}
