// The cycle and the timer of index.js. Its types and comments make the lines differ from those of the code that runs.
import * as fs from "fs";
import * as pulumi from "@pulumi/pulumi";

interface ServiceArgs {
  peer: pulumi.Input<string>;
}

class Service extends pulumi.ComponentResource {
  constructor(name: string, args: ServiceArgs) {
    super("shop:index:Service", name, args);
  }
}

function declareCycle(): void {
  const [networkURN, resolve] = pulumi.deferredOutput<string>();
  const cluster = new Service("cluster", { peer: networkURN }); // here: cluster
  const network = new Service("network", { peer: cluster.urn }); // here: network
  resolve(network.urn);
}

function pollVault(): void {} // here: timer

new Service("first", { peer: "" }).urn.apply(() => {
  declareCycle();
  setInterval(pollVault, 1000);
  fs.writeFileSync("ready", `${process.pid}\n`);
});
