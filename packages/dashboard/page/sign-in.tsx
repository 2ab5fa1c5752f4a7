import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Brand } from './ui/icons.js';

export function SignIn({ signIn }: { signIn: (token: string) => Promise<string | undefined> }): VNode {
  const [fault, setFault] = useState('');
  const submit = async (form: HTMLFormElement): Promise<void> => {
    const { value } = form.elements.namedItem('token') as HTMLInputElement;
    setFault((await signIn(value.trim())) ?? '');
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
        <p class="muted">Open the link that the command printed, or give its token.</p>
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
