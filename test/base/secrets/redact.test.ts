import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { createRedactor } from '../../../src/base/secrets/redact.ts';

const redact = createRedactor([]);
const RANDOM = 'a1B2c3D4'.repeat(5);

// «» marks what must be masked.
test.each([
  `echo «sk-proj-${RANDOM}» «ghp_${RANDOM}» «xoxb-1-${RANDOM}» «AKIA${'A1'.repeat(8)}»`,
  `echo «eyJ${RANDOM}.eyJ${RANDOM}.${RANDOM}»`,
  `git clone https://«ghp_${RANDOM}»@github.com/a/b`,
  'API_KEY=«abc123» PGPASSWORD=«swordfish» npm start',
  'export DB_PASSWORD=«hunter2»; ./run',
  'export TOKEN=«abc123» && curl -H "Authorization: Bearer $TOKEN" localhost',
  `PASSWORD='«correct horse & $taple»' ./deploy.sh`,
  'docker run -e "SECRET_KEY=«abc123»" -e LAN_KEY="«x9y8»" app',
  'echo "OPENAI_API_KEY=«abc123»" >> .env',
  'curl -H "Authorization: Bearer «abc.def»" -H \'X-Api-Key: «k123»\' localhost',
  `curl -H 'authorization: Basic «dXNlcjpwdw==»' -H 'Cookie: sid=«abc123»' localhost`,
  `curl -d '{"user":"a","password":"«hunter2»"}' 'localhost/?access_token=«abc»&page=2'`,
  'curl -d "{\\"apiKey\\": \\"«abc123»\\"}" localhost',
  'curl -su admin:«hunter2» localhost',
  'psql postgres://app:«p@ss$1»@db/app',
  'app --password «swordfish» --token=«abc123» --api-key "«k 1»" --verbose',
  'mysql -u root -p«hunter2» app',
  'sshpass -p «hunter2» ssh -p 2222 box',
  'docker login -u a -p «hunter2» registry',
  'redis-cli -h cache -a «hunter2» ping',
  'npm config set //registry/:_authToken=«abc123»',
  'cat > c.yaml <<E\ndb:\n  password: «hunter2»\nE',
  'cat > c <<E\naws_secret_access_key = «/K7MDENG/bPxRfiCY»\nE',
  // What surrounds a secret stays in sight.
  'TOKEN=«abc»$(rm -rf src)',
  'TOKEN=«abc»`reboot`',
  'TOKEN=«abc1»;reboot',
  '/app/TOKEN=«abc1»/.env',
  'TOKEN=«abc1»>~/.ssh/authorized_keys',
  'echo https://a:«b»@c;reboot;@d',
])('masks %s', (marked) => {
  const text = marked.replace(/[«»]/g, '');
  const masked = marked.replace(/«.*?»/g, '[redacted]');
  expect(redact(text)).toBe(masked);
  expect(redact(masked)).toBe(masked);
});

test.each([
  'git commit -m "auth: fix the token refresh; password: reset flow"',
  'git checkout 3f786850e387550fdab836ed7e6dc881de23001b sk-refactor-the-parser-module',
  'grep -rn "password:" src && grep -r "API_KEY=" . && echo "done"',
  'sort --key=2 -t: /etc/passwd; mkdir -p a; ssh -p 22 box; mysql -p app; docker run -p 80:80 -u 1:1 app',
  'python -c "sorted(x, key=len); f(max_tokens=4000, token=get_token())"',
  'Client(api_key=os.environ["API_KEY"]); Client(api_key="..."); const token=process.env.TOKEN;',
  'docker login --password-stdin registry; psql --no-password app; app --token-file t.txt',
  'find . -name mysql -print',
  'TOKEN=$(cat t) PASSWORD="$PW" USE_TOKEN=true SSH_KEY=~/.ssh/ci PWD=here app',
  'git clone https://u:$TOKEN@host/a ssh://git@host:22/a; curl http://localhost:80/@me',
  'cat > a.py <<E\ntoken = self.token\npassword: str\nE',
  // Dressed as secrets to hide what they do.
  'TOKEN= reboot',
  'TOKEN="$(rm -rf src)"',
  'TOKEN="a`reboot`"',
  `echo "TOKEN='"; rm -rf src; echo "'"`,
  `sh -c ' TOKEN=';reboot;''`,
  `# TOKEN='\nrm -rf src\n# '`,
  `cat <<E\nTOKEN='\nE\nrm -rf src # '`,
  `TOKEN='rm -rf src'; eval "$TOKEN"`,
  'TOKEN=reboot; $TOKEN',
  'SECRET=/etc/passwd; echo x >> $SECRET',
  'env -u --token reboot',
  'rm -rf -- --password src',
  'tee TOKEN=a/../../.ssh/id',
  'echo -----BEGIN PRIVATE KEY-----\nPATH=/x/bin',
  'curl http://a.example:80#@b.example',
  'echo -----BEGIN PRIVATE KEY-----\nreboot\nrm -rf src\necho -----END PRIVATE KEY-----',
])('leaves %s', (text) => expect(redact(text)).toBe(text));

test.each(['\n', '\r\n', '\\n'])('masks the body of a private key whose lines end in %j', (lineEnd) => {
  const pem = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  expect(redact(`echo '${pem}' > k`.replaceAll('\n', lineEnd))).toBe(
    `echo '-----BEGIN PRIVATE KEY-----\n[redacted]\n-----END PRIVATE KEY-----\n' > k`.replaceAll('\n', lineEnd),
  );
});

test('masks known values, however they overlap or are encoded', () => {
  const known = createRedactor(['blue moon/7', 'moon/7 rising', 'postgres://a:long-pw-1@db/app']);
  expect(known(`a blue moon/7 rising blue%20moon%2F7 ${btoa('blue moon/7')} long-pw-1 db/app`)).toBe(
    'a [redacted] [redacted] [redacted] [redacted] db/app',
  );
});

test('known values that are not secrets leave commands alone', () => {
  const text = 'docker run postgres true 1 /home/u/key.json';
  expect(createRedactor(['', '1', 'true', 'postgres', '/home/u/key.json'])(text)).toBe(text);
});

// Quadratic time would take hours at this size, so the test's timeout is the check.
test.each([
  'a',
  'sk-',
  'eyJ',
  'TOKEN=',
  'TOKEN=/a/',
  "TOKEN='",
  'token: ',
  '://a:',
  'curl ',
  'sshpass ',
  ' ',
  '-----BEGIN PRIVATE KEY-----\n',
])('2 MiB of %j takes linear time, and the end stays in sight', (piece) => {
  const text = `key ${piece.repeat((2 << 20) / piece.length)}\n; reboot`;
  expect(createRedactor(['aaaaaaaab'])(text).slice(-8)).toBe('; reboot');
});
