package inspector

import (
	"strings"
	"testing"
)

func TestWhereTheInspectorWouldOpen(t *testing.T) {
	const refused = ""
	for _, test := range []struct{ nodeOptions, arguments, want string }{
		{want: "127.0.0.1:9229"},
		{nodeOptions: "--enable-source-maps", arguments: "--import tsx", want: "127.0.0.1:9229"},
		{nodeOptions: "--inspect-port=9300", want: "127.0.0.1:9300"},
		{nodeOptions: "--inspect-port=9300", arguments: "--inspect-port 0", want: "127.0.0.1:0"},
		{arguments: "--inspect-port=localhost:9300", want: "127.0.0.1:9300"},
		{arguments: "--inspect-port=[::1]", want: "[::1]:9229"},
		{arguments: "--inspect-publish-uid=stderr,http", want: "127.0.0.1:9229"},

		{nodeOptions: "--inspect-port=0.0.0.0:9300", arguments: "--inspect-port=9301", want: refused},
		{nodeOptions: `"--inspect-port" "0.0.0.0"`, want: refused},
		{arguments: "--inspect_port=[::]:9300", want: refused},
		{arguments: "--debug-port=192.0.2.1:9300", want: refused},
		{arguments: "--inspect-port=build-host:9300", want: refused},
		{arguments: "--inspect-port=70000", want: refused},
		{arguments: "--inspect-port", want: refused},
		{nodeOptions: "--inspect=9300", want: refused},
		{nodeOptions: "--disable-sigusr1", want: refused},
		{arguments: "--inspect-publish-uid=stderr", want: refused},
		{arguments: "--env-file=.env", want: refused},
	} {
		address, err := addressFrom(test.nodeOptions, strings.Fields(test.arguments))
		got := address.String()
		if err != nil {
			got = refused
		}
		if got != test.want {
			t.Errorf("%+v gives %s, %v", test, address, err)
		}
	}
}
