package document

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// notInYAML matches what JSON may hold as it is, but YAML refuses or takes for a line break.
var notInYAML = regexp.MustCompile(`[\x7f-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// YAML rewrites a JSON document as YAML with no final newline, without changing any string in it, such as a password.
// A document with a character that YAML would alter stays JSON, which is YAML too, with the character escaped. So does
// one with a line break in a value, which YAML would make depend on the blank space after the document.
func YAML(encoded []byte) string {
	if !notInYAML.Match(encoded) && !bytes.Contains(encoded, []byte(`\n`)) {
		if text, err := yaml.JSONToYAML(encoded); err == nil && !notInYAML.Match(text) {
			return strings.TrimSuffix(string(text), "\n")
		}
	}
	return notInYAML.ReplaceAllStringFunc(string(encoded), func(char string) string {
		r, _ := utf8.DecodeRuneInString(char)
		return fmt.Sprintf(`\u%04x`, r)
	})
}
