import { render } from 'preact';
import { App } from './app.js';
import { SignIn } from './sign-in.js';
import type { Start } from './view.js';

const start = JSON.parse(document.getElementById('start')!.textContent) as Start;
const root = document.body.appendChild(document.createElement('div'));
render(start.mode === 'sign-in' ? <SignIn /> : <App start={start} />, root);
