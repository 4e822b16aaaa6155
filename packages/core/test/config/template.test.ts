import fc from "fast-check";
import { expect, test } from "vitest";
import { fillTemplate, shellTemplate } from "../../src/config/template.js";

test.each([
  ["mpiexec -n {nodes}", "mpiexec -n 2 prog"],
  ["time {command} > {nodes}.log", "time prog > 2.log"],
  ["run ${nodes} ${command} {a,b}", "run ${nodes} ${command} {a,b} prog"],
])("%j gives %j", (template, line) => {
  expect(fillTemplate(shellTemplate(["nodes"]).parse(template), { command: "prog", nodes: 2 })).toBe(line);
});

test("an unknown placeholder is refused, with those that there are", () => {
  expect(shellTemplate(["nodes"]).safeParse("srun -N {node}").error?.issues).toMatchObject([
    { message: "{node} is not a placeholder. Use {nodes}, {command}" },
  ]);
});

test("no value is read again", () => {
  const value = fc.string({ unit: fc.constantFrom("{hosts}", "{command}", "$&", "$1", "$", "{", "}", " ") });
  fc.assert(
    fc.property(value, value, (hosts, command) => {
      expect(fillTemplate("go {hosts}", { hosts, command })).toBe(`go ${hosts} ${command}`);
    }),
    { seed: 7 },
  );
});
