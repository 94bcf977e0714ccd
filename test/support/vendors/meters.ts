// The ways in which vendors keep a limit. Each has `left(at)`, `take(amount, at)` and `msUntil(amount, at)`.

/** Refills steadily, up to its limit. */
export function tokenBucket(limit, windowMs) {
  let [level, filledAt] = [limit, 0];
  const left = (at) => Math.min(limit, level + (Math.max(0, at - filledAt) * limit) / windowMs);
  return {
    limit,
    left,
    take(amount, at) {
      [level, filledAt] = [left(at) - amount, Math.max(at, filledAt)];
    },
    msUntil: (amount, at) => (Math.max(0, amount - left(at)) * windowMs) / limit,
  };
}

/** A count that starts with the first call, and is reset at the end of each window. */
export function fixedWindow(limit, windowMs) {
  let [used, endsAt] = [0, undefined];
  function left(at) {
    endsAt ??= at + windowMs;
    for (; endsAt <= at; endsAt += windowMs) used = 0;
    return limit - used;
  }
  return {
    limit,
    left,
    take(amount, at) {
      used = limit - left(at) + amount;
    },
    msUntil: (amount, at) => (left(at) >= amount ? 0 : endsAt - at),
  };
}

/** The strictest reading of a limit, for a vendor that does not say how it counts. */
export function slidingWindow(limit, windowMs) {
  let spends = [];
  function left(at) {
    spends = spends.filter((spend) => spend.at > at - windowMs);
    return spends.reduce((rest, { amount }) => rest - amount, limit);
  }
  return {
    limit,
    left,
    take: (amount, at) => spends.push({ amount, at }),
    msUntil(amount, at) {
      let room = left(at);
      if (room >= amount) return 0;
      const enough = spends.find((spend) => {
        room += spend.amount;
        return room >= amount;
      });
      return (enough?.at ?? at) + windowMs - at;
    },
  };
}
