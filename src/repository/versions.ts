import type { VersionPolicy } from "../config/types.js";

/** The version that a folder's name stands for, if it is a plain number. */
export function versionOfFolder(name: string): number | undefined {
  return /^(0|[1-9]\d{0,14})$/.test(name) ? Number(name) : undefined;
}

/** For a folder that was probably meant as a version, such as `01` or `v1`: why it is not one. */
export function explainNearVersion(name: string): string | undefined {
  const digits = /^\s*(?:v|ver|version)?[\s_.-]*(\d{1,15})(?:\.0)*\s*$/i.exec(name)?.[1];
  if (digits === undefined || versionOfFolder(name) !== undefined) return undefined;
  return (
    `the folder '${name}' is not a version, because a version's name is a plain number with no ` +
    `leading zero: rename it to '${Number(digits)}'`
  );
}

/** In rising order. */
export function selectVersions(available: readonly number[], policy: VersionPolicy | undefined): number[] {
  const sorted = available.toSorted((a, b) => a - b);
  if (policy?.all) return sorted;
  if (policy?.specific) return sorted.filter((version) => policy.specific!.versions.includes(version));
  return sorted.slice(Math.max(0, sorted.length - (policy?.latest?.num_versions ?? 1)));
}
