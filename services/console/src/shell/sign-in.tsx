import type { JSX } from "preact";
import { type ApiError, token } from "../api/client.ts";
import { Form } from "../parts/form.tsx";
import { Problem } from "../parts/states.tsx";

export function SignIn({ error, retry }: { error: ApiError; retry: () => void }): JSX.Element {
  function signIn(fields: Record<string, string>): void {
    token.set(fields.token!.trim());
    retry();
  }
  return (
    <main class="sign-in">
      <Form class="card padded stack" onSubmit={signIn}>
        <h1 class="brand">
          <img src="icon.svg" alt="" width={28} height={28} />
          Dunlin
        </h1>
        <p class="muted">
          This cluster asks for its <code>admin-token</code>, or an operator’s token. It is kept
          until this tab closes. If you have set none, run <code>dunlin console</code> beside the
          broker, and follow its link.
        </p>
        <label class="field">
          Admin token
          <input
            name="token"
            type="password"
            required
            autofocus
            pattern="[ -~]+"
            title="A token holds only ASCII characters."
          />
        </label>
        {token.get() !== null && <Problem>{error.message}</Problem>}
        <button class="primary">Sign in</button>
      </Form>
    </main>
  );
}
