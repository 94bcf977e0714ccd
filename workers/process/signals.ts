/** A terminal or an init system signals the whole group, but a child stops only when its parent says. */
export function ignoreGroupSignals(): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
}
