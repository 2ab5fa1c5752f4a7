import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import { importRules } from './scripts/lint/import-rules.js';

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

const allowed = Object.fromEntries(
  PACKAGES.map((name, place) => [name, PACKAGES.slice(0, place).filter((other) => !APART[name]?.includes(other))]),
);

export default defineConfig(
  { ignores: ['dist', 'runs', 'packages/*/src/generated'] },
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
  { plugins: { imports: importRules(import.meta.dirname) }, rules: { 'imports/no-cycle': 'error' } },
  { files: ['packages/**/*.{ts,tsx}'], rules: { 'imports/package-boundary': ['error', allowed] } },
);
