// What surrounds every page: the key, the service's health, and the way to the other pages.
import { useErrorBoundary, useLayoutEffect, useRef } from 'preact/hooks';
import type { Status } from '../../openapi/replies.ts';
import { hasKey, Refusal, signOut } from './api.ts';
import { linkTo, useLocation } from './location.ts';
import type { PageProps } from './pages/page.ts';
import { pageAt, sections } from './pages/pages.ts';
import { Badge, Missing, Problem } from './parts/basics.tsx';
import { Health } from './parts/health.tsx';
import { usePolled } from './polling.ts';
import { SignIn } from './sign-in.tsx';

const Logo = () => (
  <svg viewBox="0 0 24 24" aria-hidden="true">
    <path d="M1 6h9v11h13v4H1z" />
    <path class="gate" d="M12 3h3v12h-3z" />
  </svg>
);

function Page({ section, ...props }: PageProps & { section: string }) {
  const [error] = useErrorBoundary(reportError);
  const Content = pageAt(section, props.name);
  if (error) return <Problem error={new Error(`This page could not be shown: ${error}`)} />;
  return Content ? <Content {...props} /> : <Missing>There is no such page.</Missing>;
}

export function Shell() {
  const { data: status, error, refresh } = usePolled<Status>('v1/status');
  const { path, section, name, query } = useLocation();
  const refusal = error instanceof Refusal && [401, 403].includes(error.status) && error;
  const isOpen = status && !refusal;

  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(path);
  useLayoutEffect(() => {
    const label = sections.find((each) => each.section === section)?.label;
    document.title = [name || (section && label), 'Sluice'].filter(Boolean).join(' · ');
    if (shownPath.current === path) return;
    shownPath.current = path;
    // As after loading a page, the keyboard starts from its top.
    if (isOpen) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path, section, name]);

  return (
    <>
      <header>
        <a class="brand" href={linkTo('')}>
          <Logo /> Sluice
        </a>
        <p id="health" role="status">
          {error ? !refusal && <Badge tone="bad">Not connected</Badge> : status && <Health status={status} />}
        </p>
        {isOpen && (
          <nav aria-label="Pages">
            {sections.flatMap((each) =>
              each.label ? (
                <a
                  key={each.section}
                  href={linkTo(each.section)}
                  aria-current={each.section === section ? 'page' : undefined}
                >
                  {each.label}
                </a>
              ) : (
                []
              ),
            )}
          </nav>
        )}
        <div class="aside">
          <a href="openapi.json">API</a>
          {isOpen && hasKey() && (
            <button type="button" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      {error && !refusal && (
        <p id="outage" role="alert">
          {error.message} Trying again.
        </p>
      )}
      <main ref={main} tabIndex={-1} class={error && !refusal ? 'stale' : undefined}>
        {refusal && <SignIn refusal={refusal} onKey={refresh} />}
        {isOpen && <Page key={path} {...{ section, name, query, status }} onChange={refresh} />}
      </main>
    </>
  );
}
