import { backendContract } from "../backends/contract.js";

const versionFolder = (execute) => ({ "model.js": `export default { execute({ inputs }) { ${execute} } };` });

backendContract({
  backend: "javascript",
  models: {
    lookup: versionFolder(`
      const { data } = inputs.ids;
      if (data.some((id) => id > 99n)) throw new RangeError("no such id");
      return { squares: data.map((id) => id * id), negated: data.map((id) => -id) };`),
    echo: versionFolder(`
      return Object.fromEntries(Object.entries(inputs).map(([name, t]) => [name.replace("in", "out"), t]));`),
    count: versionFolder(`
      let counted = 0n;
      while (counted < inputs.steps.data[0]) counted++;
      return { counted };`),
  },
});
