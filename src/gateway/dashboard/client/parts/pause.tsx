import { post } from '../api.ts';
import { clock } from '../format.ts';
import { linkTo } from '../location.ts';
import { Action } from './action.tsx';
import type { Served } from './health.tsx';

interface TargetActionsProps {
  kind: 'model' | 'upstream';
  target: Served;
  onChange(): void;
}

export function TargetActions({ kind, target: { name, paused }, onChange }: TargetActionsProps) {
  const toggle = () => post(`v1/admin/${kind}s/${name}/${paused ? 'resume' : 'pause'}`).then(onChange);
  return (
    <>
      <a class="button" href={linkTo('jobs', { [kind]: name })}>
        Its jobs
      </a>
      <Action class={paused ? 'primary' : undefined} run={toggle}>
        {paused ? 'Resume' : 'Pause'}
      </Action>
    </>
  );
}

export const PauseNotice = ({ target: { paused_at } }: { target: Served }) =>
  paused_at ? (
    <p class="notice warn">
      Paused since {clock(paused_at)}. Its jobs are accepted, and wait until it is resumed.
    </p>
  ) : null;
