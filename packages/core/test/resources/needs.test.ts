import { describe, expect, test } from "vitest";
import { describeNeeds, parseNeeds } from "../../src/resources/needs.js";
import { describeRequest, impliedGpus, resolveRequest, usableShape } from "../../src/resources/request.js";
import type { NodeShape, Resources } from "../../src/resources/types.js";
import { listedDevices, listProblems } from "../../src/resources/worker-lists.js";
import { type WorkerOptions, workersOf } from "./samples.js";

describe("resources", () => {
  test.each<[Resources, string]>([
    [{}, "one worker"],
    [{ cores: 4, memory: "8G", gpus: 0.5, walltime: "20m" }, "4 cores, 8G, 0.5 GPUs, 20m"],
    [{ processes: 8 }, "8 processes"],
    [{ processes: 2, threadsPerProcess: 4, memoryPerCpu: "1G" }, "2 processes of 4 cores, 4G"],
    [{ processes: 2, memoryPerCpu: "1G" }, "2 processes of 1G per core"],
    [{ processes: 4, processesPerNode: 2, gpusPerProcess: 1.5 }, "4 processes (2 per node) of 1.5 GPUs"],
  ])("%j is %s", (resources, text) => {
    expect(describeNeeds(parseNeeds(resources))).toBe(text);
  });

  test.each([
    [{ core: 2 }, /resources.core: unknown key. Did you mean cores\?/],
    [{ cores: 0 }, /resources.cores/],
    [{ cores: Number.POSITIVE_INFINITY }, /resources.cores/],
    [{ gpus: -1 }, /resources.gpus/],
    [{ memory: 4000 }, /probably megabytes/],
    [{ processes: 1.5 }, /resources.processes/],
    [{ processes: 2, cores: 2 }, /resources.cores: .*Use `threadsPerProcess`/],
    [{ gpusPerProcess: 1 }, /Add `processes`/],
    [{ processes: 2, memoryPerCpu: 1, memoryPerProcess: 1 }, /Keep one/],
    [4, /resources/],
  ])("%j is refused", (resources, message) => {
    expect(() => parseNeeds(resources)).toThrow(
      expect.objectContaining({ code: "INVALID_TASK", message: expect.stringMatching(message) }),
    );
  });

  test("equal needs serialise equally, however they were written", () => {
    const [one, other] = [
      { gpus: 1, cores: 2, memory: 1 },
      { memory: "1024M", cores: 2, gpus: 1, walltime: undefined },
    ];
    expect(JSON.stringify(parseNeeds(one))).toBe(JSON.stringify(parseNeeds(other)));
  });
});

describe("what a task leaves out comes from the workers", () => {
  const node = { cores: 64, gpus: 4 };
  test.each<[Resources, WorkerOptions, Partial<NodeShape>, string]>([
    [{}, {}, {}, "1 core"],
    [{ cores: 4 }, { coresPerWorker: 2, memPerWorker: "2G" }, {}, "4 cores, 2G"],
    [{ processes: 3, memoryPerCpu: "1G" }, { coresPerWorker: 2 }, {}, "3 processes of 2 cores, 2G"],
    [{}, { gpusPerWorker: 1 }, node, "16 cores, 1 GPU"],
    [{}, { gpusPerWorker: 0.25 }, node, "4 cores, 0.25 GPUs"],
    [{ gpus: 3 }, {}, node, "48 cores, 3 GPUs"],
    [{ gpus: 0 }, { gpusPerWorker: 1 }, node, "1 core"],
    [{}, { gpusPerWorker: 1, coresPerWorker: 2 }, node, "2 cores, 1 GPU"],
    [{}, { gpusPerWorker: 1 }, {}, "1 core, 1 GPU"],
    [{}, { gpusPerWorker: 0.25 }, { cores: 4, gpus: 4 }, "0.25 cores, 0.25 GPUs"],
    [{}, { availableAccelerators: 2 }, node, "32 cores, 1 GPU"],
    [{}, { availableAccelerators: ["0,1", "2,3"] }, node, "32 cores, 2 GPUs"],
    [{}, { availableAccelerators: [0, 0, 1, 1] }, node, "16 cores, 0.5 GPUs"],
    [{}, { availableAccelerators: 4, gpusPerWorker: 0.5 }, node, "8 cores, 0.5 GPUs"],
    [{}, { cpuAffinity: ["0-7", "8-15"] }, node, "8 cores"],
    [{}, { cpuAffinity: ["0-3,8-11", "4-7,12-15"] }, { cores: 8 }, "4 cores"],
  ])("%j with %j on %j is %s", (resources, workers, shape, text) => {
    expect(describeRequest(resolveRequest(parseNeeds(resources), workersOf(workers), shape))).toBe(text);
  });
});

describe("lists of accelerators and CPUs", () => {
  test.each<[WorkerOptions["availableAccelerators"], number | undefined]>([
    [undefined, undefined],
    [3, 3],
    [["0,1", "2,3"], 4],
    [[2, 3], 4],
    [["0.0", "0.1", "1.0"], 3],
  ])("%j implies %j GPUs", (availableAccelerators, gpus) => {
    expect(impliedGpus(workersOf({ availableAccelerators }))).toBe(gpus);
  });

  test("only the listed part of a node counts towards the estimate", () => {
    const workers = workersOf({ availableAccelerators: [2, 3], cpuAffinity: ["0-7", "8-15"] });
    expect(usableShape({ cores: 64, gpus: 4, memoryMb: 1 }, workers)).toEqual({ cores: 16, gpus: 2, memoryMb: 1 });
  });

  test("tiles that YAML has read as numbers keep their names", () => {
    expect(listedDevices(workersOf({ availableAccelerators: [0, 0.1, 1, 1.1] }))).toEqual(["0.0", "0.1", "1.0", "1.1"]);
  });

  test.each<[WorkerOptions, RegExp]>([
    [{ cpuAffinity: ["0-3", "four"] }, /"four" is not a list of CPUs/],
    [{ cpuAffinity: ["0-3", ""] }, /empty entry/],
    [{ cpuAffinity: ["0-3", "4-5"] }, /different sizes/],
    [{ cpuAffinity: ["0-3", "3-6"] }, /names CPU 3 twice/],
    [{ availableAccelerators: ["0,1", "2"] }, /different sizes/],
    [{ availableAccelerators: ["0", "0", "1"] }, /unevenly/],
    [{ availableAccelerators: ["0,1", "0,1"] }, /between groups/],
    [{ availableAccelerators: ["0-3"] }, /"0-3" is not a device/],
    [{ availableAccelerators: ["0,"] }, /"" is not a device/],
    [{ availableAccelerators: [-1] }, /"-1" is not a device/],
    [{ availableAccelerators: 1e12 }, /beyond 1024 devices/],
    [{ availableAccelerators: ["0,1"], gpusPerWorker: 1 }, /Remove `gpusPerWorker`/],
  ])("%j is refused", (options, message) => {
    const problems = listProblems({ ...workersOf(), ...options } as ReturnType<typeof workersOf>);
    expect(problems).toEqual([{ key: Object.keys(options)[0], message: expect.stringMatching(message) }]);
    expect(() => workersOf(options)).toThrow();
  });
});
