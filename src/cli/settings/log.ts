import type { LogSettings } from '../../../workers/process/log.ts';
import type { Environment } from '../../core/config/config.ts';
import { SetupError } from '../../core/errors.ts';

function choice(environment: Environment, variable: string, choices: string[], fallback: string): string {
  const chosen = environment[variable]?.trim().toLowerCase() || fallback;
  if (choices.includes(chosen)) return chosen;
  throw new SetupError(`${variable}: expected one of ${choices.join(', ')}.`);
}

/** Lines for a person on a terminal, and JSON anywhere else. */
export function logSettings(environment: Environment, isTerminal: boolean): LogSettings {
  const format = choice(environment, 'SLUICE_LOG_FORMAT', ['json', 'pretty'], isTerminal ? 'pretty' : 'json');
  return {
    level: choice(environment, 'SLUICE_LOG_LEVEL', ['debug', 'info', 'warn', 'error', 'silent'], 'info'),
    pretty: format === 'pretty',
  };
}
