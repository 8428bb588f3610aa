// The words in which two texts differ.

const MOST_EDITS = 1500;
const LEAST_SHARED = 0.25;

// Scripts that put no space between words are compared a character at a time.
const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|[\p{L}\p{M}\p{N}]+|\s+|[^]/gu;

/** The indexes that a longest common subsequence keeps on each side (Myers), if found in time. */
function commonIndexes(a, b) {
  // rounds[d][n] is how far along `a` d edits reach, when n of them are deletions.
  const rounds = [];
  const isInsertion = (last, n) => n === 0 || (n < last.length && last[n - 1] < last[n]);
  const startOf = (last, n) => (isInsertion(last, n) ? (last[n] ?? 0) : last[n - 1] + 1);

  function traceBack(n) {
    const kept = [new Set(), new Set()];
    for (let d = rounds.length - 1; d >= 0; d--) {
      const last = rounds[d - 1] ?? [];
      for (let x = startOf(last, n); x < rounds[d][n]; x++) {
        kept[0].add(x);
        kept[1].add(x - (2 * n - d));
      }
      if (!isInsertion(last, n)) n--;
    }
    return kept;
  }

  for (let d = 0; d <= MOST_EDITS; d++) {
    const [last, reach] = [rounds.at(-1) ?? [], new Int32Array(d + 1)];
    rounds.push(reach);
    for (let n = 0; n <= d; n++) {
      let x = startOf(last, n);
      let y = x - (2 * n - d);
      while (x < a.length && y < b.length && a[x] === b[y]) [x, y] = [x + 1, y + 1];
      reach[n] = x;
      if (x >= a.length && y >= b.length) return traceBack(n);
    }
  }
  return null;
}

/** The tokens as text, with each stretch that is not kept inside a `tag`. */
function marked(tokens, kept, tag) {
  const isGap = (n) =>
    !tokens[n].trim() && n > 0 && !kept.has(n - 1) && n + 1 < tokens.length && !kept.has(n + 1);
  const stretches = [];
  tokens.forEach((token, n) => {
    const isChanged = !kept.has(n) || isGap(n);
    if (stretches.at(-1)?.isChanged === isChanged) stretches.at(-1).text += token;
    else stretches.push({ isChanged, text: token });
  });
  return stretches.map(({ isChanged, text }) =>
    isChanged ? h(tag, { class: "differs" }, text) : text,
  );
}

/** Both texts with their differences in `tags`, or null where those would cover nearly all. */
function differences(before, after, tags) {
  const [a, b] = [before, after].map((text) => text.match(TOKEN) ?? []);
  const kept = commonIndexes(a, b);
  if (!kept) return null;
  const words = (tokens) => tokens.filter((token) => token.trim()).length;
  const [shared, fewest] = [words([...kept[0]].map((n) => a[n])), Math.min(words(a), words(b))];
  if (fewest > 10 && shared < fewest * LEAST_SHARED) return null;
  return [marked(a, kept[0], tags[0]), marked(b, kept[1], tags[1])];
}
