// The part of a graph that one choice of outputs needs, laid out so that a run only counts down.
import type { RequestedOutput } from "../../core/request.js";
import { type Graph, isWithin, type Step, streamOf, type Wire } from "./graph.js";

export interface Stage {
  readonly step: Step;
  /** Its place in its layer. */
  readonly index: number;
  /** Only those that something uses. */
  readonly outputs: readonly Wire[];
  readonly requested: readonly RequestedOutput[];
  /** Its inputs, and for a decoupled step whatever the steps behind it take from outside its stream. */
  readonly waitsFor: readonly number[];
  /** For a decoupled step, what runs for each of its responses. */
  readonly inner: Layer | undefined;
}

/** What runs once for a request, or once for each response of a decoupled step. */
export interface Layer {
  /** By stage: how many tensors it waits for. */
  readonly missing: readonly number[];
  /** By tensor: the stages that wait for it, and how many need it kept. */
  readonly waiters: readonly (readonly Stage[])[];
  readonly uses: readonly number[];
  /** Tensors that come from the layer around this one. */
  readonly inherited: readonly number[];
  readonly outputs: readonly Wire[];
}

export interface Route {
  readonly steps: readonly Step[];
  readonly root: Layer;
}

export function routeTo(graph: Graph, outputNames: readonly string[]): Route {
  const wanted = graph.outputs.filter(({ name }) => outputNames.includes(name));
  const needed = new Set(wanted.map(({ tensor }) => tensor));
  const steps: Step[] = [];
  for (const step of graph.steps.toReversed()) {
    if (!step.outputs.some(({ tensor }) => needed.has(tensor))) continue;
    steps.unshift(step);
    for (const { tensor } of step.inputs) needed.add(tensor);
  }

  function stageOf(step: Step, index: number): Stage {
    const inner = step.decoupled ? layerOf(step) : undefined;
    const outputs = step.outputs.filter(({ tensor }) => needed.has(tensor));
    const requested = outputs.map(({ name }) => ({ name, classification: 0 }));
    const waitsFor = [...new Set([...step.inputs.map(({ tensor }) => tensor), ...(inner?.inherited ?? [])])];
    return { step, index, outputs, requested, waitsFor, inner };
  }

  function layerOf(stream: Step | undefined): Layer {
    const stages = steps.filter((step) => step.stream === stream).map(stageOf);
    const outputs = wanted.filter(({ tensor }) => isWithin(stream, streamOf(graph.producers[tensor])));
    const waiters = graph.producers.map((): Stage[] => []);
    for (const stage of stages) for (const tensor of stage.waitsFor) waiters[tensor]!.push(stage);
    const uses = waiters.map(({ length }) => length);
    for (const { tensor } of outputs) uses[tensor]!++;
    const inherited = [...uses.keys()].filter(
      (tensor) => uses[tensor]! > 0 && streamOf(graph.producers[tensor]) !== stream,
    );
    return { missing: stages.map(({ waitsFor }) => waitsFor.length), waiters, uses, inherited, outputs };
  }

  return { steps, root: layerOf(undefined) };
}
