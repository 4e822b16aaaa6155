import type { BlockLayout, Discovery } from "../providers/provider.js";
import { DIMENSIONS, type NodeShape } from "../resources/types.js";
import { plural } from "../units.js";
import type { BatchFields } from "./fields.js";

type ShapeRange = Pick<Discovery, "smallest" | "largest">;

/** The least and the most of each resource. One that is unknown on any node is left out. */
export function shapeRange(shapes: readonly Partial<NodeShape>[]): ShapeRange {
  if (shapes.length === 0) return {};
  const known = DIMENSIONS.filter((key) => shapes.every((shape) => shape[key] !== undefined));
  const extreme = (pick: (a: number, b: number) => number): Partial<NodeShape> =>
    Object.fromEntries(known.map((key) => [key, shapes.map((shape) => shape[key] ?? 0).reduce((a, b) => pick(a, b))]));
  return { smallest: extreme(Math.min), largest: extreme(Math.max) };
}

/** The shapes on which the scheduler could place the request: those that hold every hint. */
export function shapesHolding<Shape extends Partial<NodeShape>>(
  shapes: readonly Shape[],
  hints: BlockLayout["hints"],
): Shape[] {
  return shapes.filter((shape) => DIMENSIONS.every((key) => (shape[key] ?? Infinity) >= (hints[key] ?? 0)));
}

/** What a block could get on one of these nodes. For part of a node, the node's size is only an upper bound. */
export function grantedRange(shapes: readonly Partial<NodeShape>[], layout: BlockLayout): Required<ShapeRange> {
  const { smallest = {}, largest = {} } = shapeRange(shapes);
  const granted = (node: Partial<NodeShape>): Partial<NodeShape> => {
    const amounts = DIMENSIONS.map((key) => [key, heldTo(node[key], layout.hints[key], layout)]);
    return Object.fromEntries(amounts.filter(([, amount]) => amount !== undefined));
  };
  return { smallest: granted(layout.exclusive ? smallest : {}), largest: granted(largest) };
}

/** A hint, cut down to what there is. Where only one of the two is known, it stands. */
export function heldTo(
  available: number | undefined,
  hint: number | undefined,
  { oversubscribe }: Pick<BlockLayout, "oversubscribe">,
): number | undefined {
  if (hint === undefined) return available;
  return available === undefined || oversubscribe ? hint : Math.min(hint, available);
}

/** Warns where whole nodes are charged and the core hint leaves part of them unused. `nodeCores` is the smallest's. */
export function idleCoreNotices(
  nodeType: BatchFields["nodeType"],
  layout: BlockLayout,
  nodeCores: number | undefined,
): string[] {
  const used = layout.hints.cores;
  const whole = layout.exclusive || nodeType === "wholenode";
  if (!whole || used === undefined || nodeCores === undefined || nodeCores <= used) return [];
  return [
    `${plural(nodeCores - used, "core")} of each node's ${nodeCores} will idle and still be charged, ` +
      `since cores_per_node is ${used}. Raise it, or ask for part of a node where nodes are shared`,
  ];
}
