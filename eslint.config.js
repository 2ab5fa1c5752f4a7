import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// A package may import those before it in this list, and no others.
const PACKAGES = [
  'core',
  'protocol',
  'engine',
  'data',
  'tracking',
  'trainers',
  'server',
  'client',
  'workflows',
  'dashboard',
  'library',
  'cli',
];
/** Those that it must do without all the same. */
const APART = { engine: ['protocol'], data: ['protocol', 'engine'], client: ['server'] };

function boundary(name, place) {
  const allowed = PACKAGES.slice(0, place).filter((other) => !APART[name]?.includes(other));
  const forbidden = PACKAGES.filter((other) => !allowed.includes(other));
  const patterns = [
    { regex: `^#(${forbidden.join('|')})$`, message: `${name} may import only: ${allowed.join(', ') || 'itself'}.` },
    { regex: '^entente(\\W|$)|^\\..*\\W(src|dist)\\W', message: 'Packages meet only at entry points such as #core.' },
  ];
  const dynamicImports = patterns.map(({ regex, message }) => ({
    selector: `ImportExpression[source.value=/${regex}/]`,
    message,
  }));
  return {
    files: [`packages/${name}/src/**/*.ts`],
    rules: { 'no-restricted-imports': ['error', { patterns }], 'no-restricted-syntax': ['error', ...dynamicImports] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'runs', 'packages/protocol/src/generated'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  {
    files: ['packages/*/src/**/*.ts', 'packages/dashboard/page/**/*.{ts,tsx}'],
    ignores: ['**/*.test.ts', '**/testing/**'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      // Numeric loops index typed arrays within bounds that the compiler cannot see.
      '@typescript-eslint/no-non-null-assertion': 'off',
    },
  },
  PACKAGES.map(boundary),
);
