import { conformance, PYTHON_ROWS, TOOL_ROWS } from '../../support/conformance.ts';
import { describeWith } from '../../support/needs.ts';

const docker = (image) => () => ({
  backend: { type: 'docker', image },
  env: { DOCKER_HOST: process.env.LAB_DOCKER_HOST },
});

describeWith(['docker'], 'Docker, Debian', () => conformance(docker(process.env.LAB_IMAGE), { maySkip: TOOL_ROWS }));
describeWith(['docker'], 'Docker, busybox alone', () =>
  conformance(docker(process.env.LAB_IMAGE_BUSYBOX), { maySkip: [...TOOL_ROWS, ...PYTHON_ROWS, 'E6'], bulk: false }),
);
