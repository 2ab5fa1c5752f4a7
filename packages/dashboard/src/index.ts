export { saveBaselines } from './baselines-file.js';
export { serveDashboard, type Dashboard, type DashboardOptions } from './dashboard.js';
export { writeReport } from './report.js';
