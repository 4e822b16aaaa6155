import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.js";

test.each([
  ["run run.yaml --dry-run", /'--dry-run'\nTo see what would run: blockyard plan FILE\nAdd --help/],
  ["run.yaml", /blockyard run FILE/],
  ["submit run.yaml", /blockyard run FILE/],
  ["stop run.yaml", /blockyard cancel FILE/],
  ["stats run.yaml", /Did you mean status/],
])("`blockyard %s` is refused, with what to type instead", async (line, advice) => {
  let said = "";
  const program = await createProgram(line.split(" ")[0]);
  for (const command of [program, ...program.commands]) {
    command.configureOutput({
      writeErr: (text) => {
        said += text;
      },
    });
  }
  expect(() => program.parse(line.split(" "), { from: "user" })).toThrow(/unknown/);
  expect(said).toMatch(advice);
});
