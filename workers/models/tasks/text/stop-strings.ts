/** Ends a text before the first of some strings, however the text is divided into pieces. */
export class StopStrings {
  isStopped = false;
  /** The end of the text so far, which may yet turn out to begin one of them. */
  held = '';

  constructor(readonly stops: string[]) {}

  /** Gives what is now sure to come before any stop. */
  push(piece: string): string {
    if (this.isStopped) return '';
    const text = this.held + piece;
    // The one that is complete first wins, as it would if each piece were one character.
    const [first] = this.stops
      .map((stop) => ({ at: text.indexOf(stop), length: stop.length }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at + a.length - (b.at + b.length) || a.at - b.at);
    this.isStopped = first !== undefined;
    let sure = first?.at ?? 0;
    while (!first && sure < text.length && !this.stops.some((stop) => stop.startsWith(text.slice(sure))))
      sure++;
    this.held = first ? '' : text.slice(sure);
    return text.slice(0, sure);
  }
}
