import type * as z from "zod";
import { likelyName } from "./likely-name.js";
import { type Spell, snakeCase } from "./parse-keys.js";
import { ANY_NAME, placesOf } from "./parse-shape.js";
import { alternatives } from "./parse-words.js";

/** The mapping in which the key was typed. */
interface Section {
  /** As `placesOf` gives it. */
  readonly place: readonly string[];
  /** The keys that it takes. */
  readonly keys: readonly string[];
  /** Its `type`. */
  readonly tag?: string;
}

/** Tells a misspelt key from one that is in the wrong section, or that belongs to another `type`. */
export function unknownKeyRemedy(typed: string, { place, keys, tag }: Section, root: z.ZodType, spell: Spell): string {
  const isTyped = (key = ""): boolean => snakeCase(key) === snakeCase(typed);
  const sharedSteps = (other: readonly string[]): number => other.findIndex((step, index) => step !== place[index]);
  const [nearest] = placesOf([root])
    .filter((other) => isTyped(other.at(-1)))
    .sort((one, other) => sharedSteps(other) - sharedSteps(one));
  const likely = likelyName(typed, keys);
  const guess = likely && `Did you mean ${spell(likely)}?`;
  if (!nearest || keys.some(isTyped)) {
    return guess ?? (keys.length > 0 ? `Use ${alternatives(keys.map(spell))}` : "Remove it");
  }

  const home = nearest.slice(0, -1);
  if (home.join() === place.join()) {
    return `It does not apply ${tag ? `to the type ${tag}` : "here"}. ${guess ?? "Remove it"}`;
  }
  const belongs = `belongs ${describePlace(home, spell)}`;
  // A key of the section next door is more likely misplaced than misspelt.
  const isNextDoor = sharedSteps(nearest) >= Math.max(1, place.length - 1);
  return guess && !isNextDoor ? `${guess} As written, it ${belongs}` : `It ${belongs}`;
}

/** For a key that stands where the user's own name for a section should, as in `executors: { type: slurm }`. */
export function missingNameRemedy(
  typed: string,
  place: readonly string[],
  root: z.ZodType,
  spell: Spell,
): string | undefined {
  const [nearest] = placesOf([root])
    .filter((other) => other.length > place.length && place.every((step, index) => step === other[index]))
    .filter((other) => snakeCase(other.at(-1) ?? "") === snakeCase(typed))
    .sort((one, other) => one.length - other.length);
  return nearest && `A name of your own goes here, and ${typed} belongs ${describePlace(nearest.slice(0, -1), spell)}`;
}

function describePlace(place: readonly string[], spell: Spell): string {
  const names = place.map((step) => (step === ANY_NAME ? "<name>" : spell(step)));
  return names.length === 0 ? "at the top level" : `under ${names.join(".")}`;
}
