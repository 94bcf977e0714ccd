// The forms of `redis.url`. The URL class cannot read a list of hosts, and its errors repeat the password.

export interface Endpoint {
  host: string;
  port: number;
}

export interface Login {
  username?: string;
  password?: string;
}

interface Networked {
  endpoints: [Endpoint, ...Endpoint[]];
  tls: boolean;
  login: Login;
  db: number;
}

export type RedisLocation =
  | { kind: 'unix'; path: string }
  | (Networked & { kind: 'single' | 'cluster' })
  | (Networked & { kind: 'sentinel'; primaryName: string; sentinelLogin: Login });

const shape = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:(.*)@)?([^/?@]+)(?:\/([^?@]*))?(?:\?([^@]*))?$/s;
const sentinelParameters = ['sentinel_username', 'sentinel_password'];

/** A password that was pasted in unescaped may hold a bare `%`. */
function unescaped(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    return text;
  }
}

function endpointOf(text: string, defaultPort: number): Endpoint {
  const [, inBrackets, plain, port = defaultPort] =
    /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text) ?? [];
  const host = inBrackets ?? plain;
  if (host && Number(port) > 0 && Number(port) < 65_536) return { host, port: Number(port) };
  throw new Error('expected each host as NAME or NAME:PORT, with an IPv6 address in brackets');
}

/** Throws an error that says what was expected, and repeats nothing of the URL. */
export function parseRedisUrl(url: string): RedisLocation {
  if (url.startsWith('unix://')) return { kind: 'unix', path: url.slice('unix://'.length) };
  const [, secure, kind, userInfo = '', hosts, path = '', query = ''] = shape.exec(url) ?? [];
  if (!hosts) {
    throw new Error(
      'expected a URL that starts with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://',
    );
  }
  const defaultPort = kind === 'sentinel' ? 26_379 : 6379;
  const [first = '', ...others] = hosts.split(',');
  if (!kind && others.length > 0) throw new Error('several hosts need redis+sentinel:// or redis+cluster://');

  const parameters = new Map(query ? query.split('&').map(splitAt('=')) : []);
  if ([...parameters.keys()].some((name) => kind !== 'sentinel' || !sentinelParameters.includes(name))) {
    throw new Error(`the only parameters are ${sentinelParameters.join(' and ')}, for redis+sentinel://`);
  }
  const [primaryName, db = ''] = kind === 'sentinel' ? splitAt('/')(path) : ['', path];
  if (!(kind === 'cluster' ? /^0?$/ : /^\d*$/).test(db)) {
    throw new Error(kind === 'cluster' ? 'a Cluster has only database 0' : 'expected a database number last');
  }

  const [username, password] = splitAt(':')(userInfo).map(unescaped);
  const common: Networked = {
    endpoints: [endpointOf(first, defaultPort), ...others.map((host) => endpointOf(host, defaultPort))],
    tls: secure === 's',
    login: { username, password },
    db: Number(db),
  };
  if (kind !== 'sentinel') return { ...common, kind: kind ? 'cluster' : 'single' };
  if (!primaryName) throw new Error("expected the primary's name after the hosts, as in /mymaster");
  const [sentinelUser, sentinelPassword] = sentinelParameters.map((name) => unescaped(parameters.get(name)));
  const sentinelLogin = { username: sentinelUser, password: sentinelPassword };
  return { ...common, kind, primaryName, sentinelLogin };
}

function splitAt(separator: string) {
  return (text: string): [string, string | undefined] => {
    const at = text.indexOf(separator);
    return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
  };
}
