import * as z from "zod";

// `${name}` is the shell's.
const PLACEHOLDER = /(?<!\$)\{([a-z_]+)\}/g;

/** A line of shell in which `{name}` stands for one of `names`, and `{command}` for what the line starts. */
export function shellTemplate(names: readonly string[]): z.ZodString {
  const known = [...names, "command"];
  return z
    .string()
    .trim()
    .min(1)
    .superRefine((template, context) => {
      for (const [text, name = ""] of template.matchAll(PLACEHOLDER)) {
        if (known.includes(name)) continue;
        const message = `${text} is not a placeholder. Use ${known.map((each) => `{${each}}`).join(", ")}`;
        context.addIssue({ code: "custom", message });
      }
    });
}

/** The values are shell text, already quoted. A template without `{command}` gets it at the end. */
export function fillTemplate(template: string, values: { command: string } & Record<string, string | number>): string {
  const whole = /(?<!\$)\{command\}/.test(template) ? template : `${template} {command}`;
  return whole.replace(PLACEHOLDER, (text, name: string) => String(values[name] ?? text));
}
