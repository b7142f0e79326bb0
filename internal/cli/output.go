package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

// outputFormat is the value of the -o flag.
type outputFormat string

const (
	formatText outputFormat = "text"
	formatJSON outputFormat = "json"
)

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format := formatText
	cmd.Flags().VarP(&format, "output", "o", "output format: text or json")
	formats := []string{string(formatText), string(formatJSON)}
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return &format
}

func (f *outputFormat) String() string { return string(*f) }

func (f *outputFormat) Type() string { return "format" }

func (f *outputFormat) Set(text string) error {
	if text != string(formatText) && text != string(formatJSON) {
		return errors.New("use text or json")
	}
	*f = outputFormat(text)
	return nil
}

func printJSON[T any](w io.Writer, value T) error {
	var text, safe bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes the controls below space, but a terminal acts on others too.
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
