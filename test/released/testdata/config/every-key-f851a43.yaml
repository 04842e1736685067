notify: {desktop: false, command: [/usr/local/bin/tell, --channel, deploys]}
packs: {terraform: ignore, browsers: terminate, jsii: report, language-servers: report, mcp: report, test-workers: terminate, sst: report}
