import * as z from "zod";

export const sshSchema = z.strictObject({
  host: z.string().min(1),
  workdir: z.string().min(1).optional(),
  upload: z.array(z.string()).default([]),
  download: z.array(z.string()).default([]),
});

export type SshOptions = z.output<typeof sshSchema>;
