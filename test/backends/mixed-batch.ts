import { toTensor, toTensorValue } from "../../src/core/values.js";
import { plain } from "../repository/support.js";

export const padInputs = (value) => ` parameters { key: "pad_inputs" value { string_value: "${value}" } }`;

/** Hands an instance the requests as one batch. Gives each one's outputs, or its error. */
export function executeTogether(instance, requests, outputNames) {
  const tasks = [];
  const answers = requests.map(
    (request) =>
      new Promise((resolve) => {
        const inputs = Object.entries(request).map(([name, input]) => toTensor(name, input));
        const respond = (outputs) =>
          resolve(Object.fromEntries(outputs.map((output) => [output.name, plain(toTensorValue(output))])));
        tasks.push({ inputs, outputNames, rows: inputs[0].shape[0], respond, fail: resolve });
      }),
  );
  instance.execute(tasks, () => {});
  return Promise.all(answers);
}
