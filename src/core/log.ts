type Write = (fields: Record<string, unknown>, message: string) => void;

/** The part of pino that the code relies on, so that a runtime without pino can supply its own. */
export interface Log {
  level?: string;
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
}
