import 'uplot/dist/uPlot.min.css';
import './styles/theme.css';
import './styles/shell.css';
import './styles/panels.css';
import './styles/jobs.css';
import './styles/playground.css';
import { render } from 'preact';
import { Shell } from './shell.tsx';

render(<Shell />, document.body);
