package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
)

const secret = "hunter2"

func peer(fields string) string { return doc("BGPPeer", "p", router+", "+fields) }

func TestASessionIsNeverUnsignedByMistake(t *testing.T) {
	const none, inline, stored = "peerPort: 179", "password: " + secret, "passwordSecret: {name: key}"
	for _, c := range []struct {
		before, now string
		restart     bool
		want        string
	}{
		{none, stored, false, "from-secret"},
		{none, "passwordSecret: {name: absent}", false, "no session"},
		{none, "passwordSecret: {name: empty}", false, ""},
		{none, "passwordSecret: {name: long}", false, "no session"},
		{none, "typo: 1", true, ""},
		{none, "typo: 1, " + inline, false, secret},
		{none, "typo: 1, " + stored, false, "from-secret"},
		{none, "password: 12345", false, "no session"},
		{none, "password: ", false, "no session"},
		{none, "passwordSecret: key", false, "no session"},
		{stored, "typo: 1", true, "from-secret"},
		{inline, "typo: 1", false, secret},
		{inline, "]", false, secret},
		{inline, "typo: 1, " + inline, true, secret},
		{inline, "typo: 1", true, "no session"},
		{inline, "]", true, "no session"},
		{inline, none, false, ""},
	} {
		in := func(fields string) config.Input {
			in := inConfigMap(peer(fields))
			in.Passwords = map[string]config.Password{"key": "from-secret", "empty": "",
				"long": config.Password(strings.Repeat("x", 81))}
			return in
		}
		own := config.Load(in(c.before)).Memory
		memory := restarted(t, own)
		if !c.restart {
			memory = own.Merge(memory)
		}
		result := after(memory, in(c.now))
		got := "no session"
		if len(result.Config.Peers) > 0 {
			got = string(result.Config.Peers[0].Password)
		} else if statusOf(t, result, "ConfigMap/lan").Ready {
			t.Errorf("%+v: ready with no session", c)
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAPasswordIsNeverShownOrStored(t *testing.T) {
	const head = "apiVersion: metallb.io/v1beta2\nkind: BGPPeer\nmetadata: {name: p}\nspec:\n" +
		"  myASN: 1\n  peerASN: 2\n  peerAddress: 10.0.0.1\n"
	for line, loads := range map[string]bool{
		"  password: hunter2":                              true,
		"  password: ' hunter2'":                           true,
		"  password: hunter2" + strings.Repeat("x", 80):    false,
		"  password: *hunter2":                             false,
		"  password: &hunter2":                             false,
		"  password: !hunter2":                             false,
		"  password: #hunter2":                             false,
		"  password: [hunter2]":                            false,
		"  password: {hunter2}":                            false,
		"  password: 'hunter2":                             false,
		"  password: 20252":                                false,
		"  password:hunter2":                               false,
		"   password:hunter2":                              false,
		"  password=hunter2: x":                            false,
		"  pasword: hunter2":                               false,
		"  passwordSecret: hunter2":                        false,
		"  password: hunter2\n  password: hunter2":         false,
		"  password: hunter2\n  passwordSecret: {name: a}": false,
	} {
		result := config.Load(inConfigMap(head + line))
		shown := fmt.Sprintf("%+v %#v %v %v", result, result.Config.Peers, encoded(t, result.Memory),
			check(head+line).Problems)
		if strings.Contains(shown, secret) || strings.Contains(shown, `"20252"`) ||
			(len(result.Config.Peers) == 1) != loads {
			t.Errorf("%q gives %s", line, shown)
		}
	}
}

func TestAnEmptyPasswordInASecretMeansAnUnsignedSession(t *testing.T) {
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\n"
	for data, want := range map[string]string{
		`data: {password: ""}`:       `warning ~ Secret "key" is empty, so the session is unsigned`,
		`stringData: {password: ""}`: `warning ~ Secret "key" is empty, so the session is unsigned`,
		`stringData: {pasword: x}`:   `warning ~ or lacks the key "password", and no session opens`,
	} {
		wantProblems(t, check(peer("passwordSecret: {name: key}"), head+data).Problems, want)
	}
}
