export const says = (status, fragment) => ({ status, says: fragment });

/** The same message under two statuses. */
export const statuses = (neso, triton, fragment) => ({
  neso: says(neso, fragment),
  triton: says(triton, fragment),
});

/** `expected` is handed a function that picks between an HTTP status and a gRPC one. */
export const overBoth = (name, expected) => ({
  [`${name}/http`]: expected((http) => http),
  [`${name}/grpc`]: expected((_http, grpc) => grpc),
});

/** The same expectation for those rows of a case's table. */
export const rows = (name, labels, expected) =>
  Object.fromEntries(labels.map((label) => [`${name}.${label}`, expected]));
