import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Brand } from './ui/icons.js';

export function SignIn(): VNode {
  const [fault, setFault] = useState('');
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const { value } = form.elements.namedItem('token') as HTMLInputElement;
    const response = await fetch('session', { method: 'POST', body: value }).catch(() => undefined);
    if (response?.ok) location.reload();
    else setFault(response?.status === 401 ? 'That is not the token.' : 'The server does not answer. Try again.');
  };
  return (
    <main class="centred">
      <form
        class="card sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <Brand />
        <h1>This dashboard is private</h1>
        <p class="muted">Whoever started the server has its token.</p>
        <label for="token">Token</label>
        <input id="token" type="password" autocomplete="current-password" required autofocus />
        <p class="fault" role="alert">
          {fault}
        </p>
        <button class="primary">Open the dashboard</button>
      </form>
    </main>
  );
}
