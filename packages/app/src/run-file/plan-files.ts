import type { FileLookup } from "@blockyard/campaign";
import { MISSING, pathOf, type Stamp } from "@blockyard/core/protocol";
import type { HostFiles, SshOptions } from "@blockyard/core/providers";
import { filterOf, selectionOf } from "@blockyard/hosts/ssh";
import { Stamper } from "@blockyard/hosts/system";

/** A host's files as they would be after `run` had uploaded, for `plan`, which copies nothing. */
export function asIfUploaded(there: HostFiles, logins: readonly SshOptions[], localDir: string): FileLookup {
  const [upload, exclude] = [logins.flatMap((ssh) => ssh.upload), logins.flatMap((ssh) => ssh.exclude)];
  if (upload.length === 0) return there;
  const isUploaded = filterOf(selectionOf(upload, exclude));
  const here = new Stamper(localDir);
  return {
    missing: async (paths) => {
      const missing = await there.missing(paths);
      const missingHere = new Set(await here.missing(missing.filter(isUploaded)));
      return missing.filter((path) => !isUploaded(path) || missingHere.has(path));
    },
    depleted: async (folders) => {
      const depleted = new Set(await there.depleted(folders));
      const offered = folders.filter(([path]) => depleted.has(path) && isUploaded(path));
      const depletedHere = new Set(await here.depleted(offered));
      return [...depleted].filter((path) => !isUploaded(path) || depletedHere.has(path));
    },
    stamp: async (requests) => {
      const ours = await here.stamp(requests.map(pathOf).filter(isUploaded));
      const copies = new Map(ours.map((stamp) => [stamp[0], stamp]));
      const stamps = await there.stamp(requests);
      return stamps.map((stamp, index): Stamp => {
        const [copy, last] = [copies.get(stamp[0]), requests[index]];
        // An edit on either side shows, since an upload keeps a file that has changed only there.
        const isEditedHere = copy && copy[2] !== MISSING && copy[2] !== (typeof last === "object" ? last[2] : stamp[2]);
        return isEditedHere ? copy : stamp;
      });
    },
  };
}
