import { existsSync } from "node:fs";
import { NesoError } from "../../core/error.js";
import { packagePath } from "../../platform/package-files.js";

/** The library that ships in the package, for each `platform-arch`. */
export const BUNDLED_LIBRARIES: Readonly<Record<string, string>> = {
  "linux-x64": "libonnxruntime.so.1",
  "linux-arm64": "libonnxruntime.so.1",
  "darwin-arm64": "libonnxruntime.1.dylib",
  "win32-x64": "onnxruntime.dll",
  "win32-arm64": "onnxruntime.dll",
};

export function bundledLibraryPath(target: string, file: string): string {
  return packagePath(`runtimes/onnxruntime/${target}/${file}`);
}

export function libraryPath(): string {
  const chosen = process.env.NESO_ONNXRUNTIME_LIBRARY;
  if (chosen) return chosen;

  const target = `${process.platform}-${process.arch}`;
  const file = BUNDLED_LIBRARIES[target];
  const advice = "set NESO_ONNXRUNTIME_LIBRARY to the path of an ONNX Runtime shared library";
  if (file === undefined) {
    throw new NesoError("unavailable", `Neso ships no ONNX Runtime for ${target}: ${advice}`);
  }
  const path = bundledLibraryPath(target, file);
  if (!existsSync(path)) {
    throw new NesoError(
      "unavailable",
      `${path} is missing, so Neso's 'prepare' script did not run: run 'npm run prepare' in its folder, or ${advice}`,
    );
  }
  return path;
}
