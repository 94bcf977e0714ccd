import { Title } from '../parts/basics.tsx';
import { Deaths } from '../parts/deaths.tsx';
import type { PageProps } from './page.ts';

export const CrashesPage = ({ status }: PageProps) => (
  <>
    <Title>Crashes</Title>
    <Deaths deaths={status.deaths} />
  </>
);
