// Chromium, which can reach nothing but loopback.

import { chromium } from "playwright-core";

export function launch(home) {
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  const env = { ...process.env, HOME: home };
  return chromium.launch({ executablePath: process.env.CHROMIUM, args, env });
}
