import { ensurePython } from "../../scripts/python-environment.js";
import { ensureModels } from "./models.js";

export default function setup() {
  ensurePython();
  ensureModels();
}
