// Which addresses a caller's URL may lead to: public ones, and whatever `webhooks.allow` lists.
import ipaddr from 'ipaddr.js';
import { clip } from './text.ts';

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Address, number];

/** One entry of `webhooks.allow`. With no port, it admits them all. */
interface AllowRule {
  hosts: string | Range;
  port?: number;
}

export interface Destination {
  /** The host as the URL spells it. */
  host: string;
  port: number;
}

/** Room for a presigned URL with a session token, and about what web servers accept. */
const URL_LENGTH_MAX = 8192;
const GLOBAL_UNICAST = ipaddr.parseCIDR('2000::/3');
const NAT64 = ipaddr.parseCIDR('64:ff9b::/96');

const parseUrl = (text: string): URL | null => (URL.canParse(text) ? new URL(text) : null);
const nameOf = (host: string) => host.replace(/\.$/, '');
const isLocalName = (host: string) => /(^|\.)localhost$/.test(nameOf(host));
const within = (address: Address, range: Range) => address.kind() === range[0].kind() && address.match(range);

/** An IPv4 address inside an IPv6 one is judged as itself. */
function parseAddress(host: string): Address | null {
  const text = host.replace(/^\[(.*)\]$/, '$1');
  if (!ipaddr.isValid(text)) return null;
  const address = ipaddr.process(text);
  return within(address, NAT64) ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address;
}

function isPublic(address: Address): boolean {
  return address.range() === 'unicast' && (address.kind() === 'ipv4' || within(address, GLOBAL_UNICAST));
}

/** Reads a host, a host and port, or a CIDR range. Null for anything else. */
export function parseAllowance(entry: string): AllowRule | null {
  if (ipaddr.isValidCIDR(entry)) return { hosts: ipaddr.parseCIDR(entry) };
  const authority = ipaddr.IPv6.isValid(entry) ? `[${entry}]` : entry;
  const [, spelling, port] = /^([\p{L}\p{N}_.-]+|\[[\da-f:.]+\])(?::([1-9]\d*))?$/iu.exec(authority) ?? [];
  const host = spelling && parseUrl(`http://${authority}`)?.hostname;
  if (!host) return null;
  const address = parseAddress(host);
  return {
    hosts: address ? [address, address.toByteArray().length * 8] : nameOf(host),
    port: port === undefined ? undefined : Number(port),
  };
}

export function destinationOf(url: URL): Destination {
  return { host: url.hostname, port: Number(url.port || (url.protocol === 'https:' ? 443 : 80)) };
}

/** Whether `resolved`, an address that the destination's host stands for, may be dialled. */
export function mayDial(resolved: string, { host, port }: Destination, allow: readonly string[]): boolean {
  const address = parseAddress(resolved);
  if (!address) return false;
  if (isPublic(address)) return true;
  return allow.map(parseAllowance).some((entry) => {
    if (!entry || (entry.port ?? port) !== port) return false;
    return typeof entry.hosts === 'string' ? entry.hosts === nameOf(host) : within(address, entry.hosts);
  });
}

/** It does not say what a name resolved to, since that would map the private network for the caller. */
export function refusalOfDestination({ host, port }: Destination): string {
  const entry = `${clip(host, 255)}:${port}`;
  return `${entry} is not a public address. To admit it, the operator adds "${entry}" to webhooks.allow.`;
}

/**
 * Why a URL may not be called, as a sentence, or null if it may. This is all that can be known without
 * resolving its name, so whoever connects must also ask `mayDial`.
 */
export function refusalOfUrl(text: string, allow: readonly string[]): string | null {
  if (text.length > URL_LENGTH_MAX) return `The URL is longer than ${URL_LENGTH_MAX} characters.`;
  const url = parseUrl(text);
  if (!url || !/^https?:$/.test(url.protocol))
    return 'Expected a whole URL that starts with http:// or https://.';
  if (url.username || url.password) return 'The URL may not hold a user name or password.';

  // The URL parser has already turned every spelling of an address into the usual one.
  const destination = destinationOf(url);
  const { host } = destination;
  if (!isLocalName(host) && !parseAddress(host)) return null;
  const addresses = isLocalName(host) ? ['127.0.0.1', '::1'] : [host];
  const isAdmitted = addresses.some((address) => mayDial(address, destination, allow));
  return isAdmitted ? null : refusalOfDestination(destination);
}
