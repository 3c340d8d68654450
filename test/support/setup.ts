import { ensurePython } from "../../scripts/python-environment.js";

export default function setup() {
  ensurePython();
}
