export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

/**
 * Half the range of the runs, as a part of their median. The highest and the lowest are left out from
 * five runs on, and one more at each end for every further four.
 */
export function spread(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const outliers = Math.floor((sorted.length - 1) / 4);
  return (sorted.at(-1 - outliers)! - sorted[outliers]!) / 2 / median(values);
}
