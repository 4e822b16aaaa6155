import * as z from "zod";

export const mpiSchema = z.strictObject({
  launcher: z.enum(["srun", "openmpi", "mpich", "pals", "jsrun"]).optional(),
});

export type MpiOptions = z.output<typeof mpiSchema>;
