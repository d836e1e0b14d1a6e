import { expect, test } from 'vitest';
import { isCredentialName } from '../../../src/base/secrets/names.ts';

const names = (text) => text.trim().split(/\s+/);

test.each(
  names(`OPENAI_API_KEY GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD DB_PASS SSHPASS LAN_KEY
    npm_config__authToken SENTRY_DSN SLACK_WEBHOOK_URL GOOGLE_APPLICATION_CREDENTIALS DOCKER_AUTH_CONFIG CI_JOB_JWT_V2
    AZURE_STORAGE_CONNECTION_STRING BW_SESSION apiKey MODAL_TOKEN_ID API_KEY2 GH_PAT SSH_AUTH_SOCK`),
)('%s is a credential', (name) => expect(isCredentialName(name)).toBe(true));

test.each(
  names(`PATH PWD OLDPWD HOME GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL XAUTHORITY TOKENIZERS_PARALLELISM KEYBOARD_LAYOUT SSH_ASKPASS
    PYTHONPATH XDG_SESSION_ID GIT_CONFIG_KEY_0 STRIPE_PUBLIC_KEY COMPASS_DIR LS_COLORS`),
)('%s is not', (name) => expect(isCredentialName(name, 'x')).toBe(false));

test.each([
  ['postgres://app:s3cret@db/app', true],
  ['redis://:s3cret@cache', true],
  ['jdbc:mysql://db/app?user=a&password=b', true],
  [`ghp_${'a1B2'.repeat(9)}`, true],
  ['postgres://app@db:5432/app', false],
  ['http://proxy:3128/a@b', false],
])('whatever its name, one that holds %s: %s', (value, expected) => {
  expect(isCredentialName('TARGET', value)).toBe(expected);
});
