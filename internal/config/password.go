package config

import (
	"fmt"
	"strings"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxPassword is the longest key that Linux takes for TCP MD5.
const maxPassword = 80

func (l *loader) checkPasswordFields(o *object, spec *v1beta2.BGPPeerSpec) {
	secret := spec.PasswordSecret
	switch {
	case secret.Name != "" && spec.Password != "":
		o.fail("spec.passwordSecret", InvalidValue, "it is set as well as password", "remove one")
	case secret.Name == "" && secret.Namespace != "" && spec.Password == "":
		o.fail("spec.passwordSecret", InvalidValue, "it has a namespace but no name",
			"name the Secret, or remove the field for an unsigned session")
	case secret.Name != "" && secret.Namespace != "" && secret.Namespace != l.namespace:
		o.warn("spec.passwordSecret.namespace", NoEffect,
			fmt.Sprintf("%s is ignored: the Secret is looked up in %q", document.Quote(secret.Namespace), l.namespace),
			"remove the field")
	}
	checkPassword(o, "spec.password", "the password", Password(spec.Password))
}

// checkPassword reports whether a password can be used. It only warns of white space around it, because the router
// may have been given the same bytes.
func checkPassword(o *object, field, what string, password Password) bool {
	text := string(password)
	switch {
	case len(text) > maxPassword:
		o.fail(field, InvalidValue, fmt.Sprintf("%s is longer than the %d bytes that TCP MD5 allows", what,
			maxPassword), "shorten it, here and on the router")
		return false
	case strings.HasSuffix(text, "\n"):
		o.warn(field, DoubtfulValue, what+" ends in a newline, which is used as part of it",
			"unless the router has the newline too, store it again without, as echo -n does")
	case strings.TrimSpace(text) != text:
		o.warn(field, DoubtfulValue, what+" starts or ends with white space, which is used as part of it",
			"remove that, unless the router has it too")
	}
	return true
}

// password finds a peer's password. It reports false if there should be one and none can be had.
func (l *loader) password(p parsed[peer]) (Password, bool) {
	f := l.next.versions[objectKey{KindPeer, p.Name}]
	switch {
	case p.value.secret != "":
		return l.secretPassword(p.object, p.value.secret)
	case f.password != nil:
		return *f.password, true
	case !p.stale:
		return "", true
	}
	// The previous valid version had no password, or one that a restart has lost. So use what the invalid version asks
	// for.
	inline, secret := p.node.Get("spec", "password"), p.node.Get("spec", "passwordSecret")
	switch {
	case secret.Get("name").String() != "":
		return l.secretPassword(p.object, secret.Get("name").String())
	case inline.String() != "" && inline.Type == document.String && len(inline.Text) <= maxPassword:
		return Password(inline.Text), true
	case f.Signed, inline != nil && (inline.Type != document.String || inline.Text != ""), !secret.Blank():
		p.fail("spec", MissingPassword, "no session opens, since its password cannot be told while it has errors",
			"fix them")
		return "", false
	}
	return "", true
}

func (l *loader) secretPassword(o *object, name string) (Password, bool) {
	const field = "spec.passwordSecret.name"
	secret := "Secret " + document.Quote(name)
	switch password, found := l.passwords[name]; {
	case !found:
		o.report(l.ifMissing(), field, reason.Why{
			Reason: MissingPassword,
			Detail: secret + " " + l.absence() + `, or lacks the key "password", and no session opens without it`,
			Fix: fmt.Sprintf(`create it in namespace %q, with type kubernetes.io/basic-auth and the key "password"`,
				l.namespace),
		})
		return "", l.offline
	case password == "":
		o.warn(field, DoubtfulValue, "the password in "+secret+" is empty, so the session is unsigned",
			"set the password, or remove passwordSecret if you mean that")
		return "", true
	default:
		return password, checkPassword(o, field, "the password in "+secret, password)
	}
}
