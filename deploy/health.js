// Exits 0 if the Entente server at HOST:PORT is serving. Health needs no certificate.
import { credentials, makeClientConstructor } from '@grpc/grpc-js';
import { service } from 'grpc-health-check';

const [address = '127.0.0.1:7443'] = process.argv.slice(2);
const Health = makeClientConstructor(service, 'Health');
const client = new Health(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });

client.check({ service: '' }, { deadline: Date.now() + 8000 }, (error, response) => {
  console.log(error ? error.message : response.status);
  process.exit(response?.status === 'SERVING' ? 0 : 1);
});
