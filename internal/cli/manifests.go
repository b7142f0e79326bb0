package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

type manifestsFlags struct {
	pools, configs   []string
	values, sets     []string
	image, namespace string
	controlPlane     string
	staticPod        bool
	replaceMetalLB   bool
	netAdmin         bool
	crds, rbac       bool
}

func manifestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the manifest that installs Fairlead",
		Long: `Print the manifest that installs Fairlead, with its configuration if any is given.
The configuration is checked first, and nothing is printed if it has an error.

Every other setting is a value of the Helm chart, and MetalLB's values are accepted as the chart accepts them. --set
wins over --values, and the other flags over both. Give the same ones again for each upgrade.`,
		Example: `  fairlead manifests --pool 192.168.1.240-250 | kubectl apply -f -
  fairlead manifests --values values.yaml | kubectl apply -f -
  fairlead manifests --control-plane 192.168.1.40 --static-pod >/etc/kubernetes/manifests/fairlead.yaml
  fairlead manifests --set speaker.ignoreExcludeLB=true --set 'speaker.tolerations=[{operator: Exists}]'`,
		Args: cobra.NoArgs,
	}
	var f manifestsFlags
	flags := cmd.Flags()
	flags.StringArrayVar(&f.pools, "pool", nil,
		"`range`, CIDR, auto, dhcp or subnet+240-250 to hand out and announce on layer 2; repeat it, or use commas")
	flags.StringArrayVar(&f.configs, "config", nil,
		"`file` or directory of configuration, or - for standard input; may be repeated")
	flags.StringArrayVarP(&f.values, "values", "f", nil,
		"`file` of the Helm chart's values, or - for standard input; may be repeated")
	flags.StringArrayVar(&f.sets, "set", nil, "one of the chart's values, as `path=YAML`; may be repeated")
	flags.StringVar(&f.image, "image", "", imageUsage)
	flags.StringVarP(&f.namespace, "namespace", "n", config.DefaultNamespace, "namespace to install in")
	flags.StringVar(&f.controlPlane, "control-plane", "",
		"`IP` for the API server, held by a DaemonSet on the control-plane nodes; it must be in their certificates")
	flags.BoolVar(&f.staticPod, "static-pod", false,
		"print only a pod that holds that address, for /etc/kubernetes/manifests on each of those nodes")
	flags.BoolVar(&f.replaceMetalLB, "replace-metallb", false, "add what an apply over MetalLB's manifest needs")
	flags.BoolVar(&f.netAdmin, "net-admin", true,
		"give the speaker NET_ADMIN, so that connections survive a move and addresses answer ping")
	flags.BoolVar(&f.crds, "crds", false, "print only the CustomResourceDefinitions")
	flags.BoolVar(&f.rbac, "rbac", false, "print only the ServiceAccounts and their permissions")
	for _, other := range []string{"pool", "config", "replace-metallb"} {
		cmd.MarkFlagsMutuallyExclusive("crds", "rbac", "static-pod", other)
	}
	for _, other := range []string{"image", "control-plane"} {
		cmd.MarkFlagsMutuallyExclusive("crds", "rbac", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }
	return cmd
}

const imageUsage = "`image` of both roles (default: the one that goes with this program)"

// newInstall returns an installation with the values of --namespace and --image.
func newInstall(cmd *cobra.Command, namespace, image string) (*install.Install, error) {
	in, err := install.New()
	if err != nil {
		return nil, err
	}
	if err := in.SetNamespace(namespace); err != nil {
		return nil, misuseError{fmt.Errorf("--namespace %w", err)}
	}
	if cmd.Flags().Changed("image") {
		if err := in.Values.Image.Set(image); err != nil {
			return nil, misuseError{fmt.Errorf("--image: %w", err)}
		}
	}
	return in, nil
}

func (f *manifestsFlags) run(cmd *cobra.Command) error {
	in, err := newInstall(cmd, f.namespace, f.image)
	if err != nil {
		return err
	}
	if f.replaceMetalLB {
		if err := in.ReplaceMetalLB(); err != nil {
			return err
		}
	}
	if err := f.addValues(cmd, in); err != nil {
		return err
	}
	in.Values.ControlPlane.Address = f.controlPlane
	address, err := in.ControlPlaneAddress()
	switch {
	case err != nil:
		return misuseError{err}
	case !address.IsValid() && (f.staticPod || cmd.Flags().Changed("control-plane")):
		return misuseError{errors.New("the control plane's address is missing: add --control-plane IP")}
	case f.crds, f.rbac, f.staticPod:
		return f.printPart(cmd.OutOrStdout(), in)
	}
	for _, pool := range f.pools {
		if err := in.AddPool(pool); err != nil {
			return misuseError{fmt.Errorf("--pool: %w", err)}
		}
	}
	files, err := readFiles(f.configs, cmd.InOrStdin())
	if err != nil {
		return err
	}
	problems, err := in.Configure(files)
	printProblems(cmd.ErrOrStderr(), problems)
	if err != nil {
		return err
	}
	if config.Failed(problems) {
		return errProblems
	}
	manifest, err := in.Render()
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(manifest)
	return err
}

// addValues gives an installation the values of --values and --set, and prints the chart's warnings about them.
func (f *manifestsFlags) addValues(cmd *cobra.Command, in *install.Install) error {
	for _, name := range f.values {
		file, err := readFile(name, cmd.InOrStdin())
		if err != nil {
			return misuseError{err}
		}
		if err := in.AddValues(file); err != nil {
			return err
		}
	}
	if cmd.Flags().Changed("net-admin") {
		f.sets = append(f.sets, fmt.Sprintf("speaker.netAdmin=%t", f.netAdmin))
	}
	for _, assignment := range f.sets {
		if err := in.Set(assignment); err != nil {
			return misuseError{fmt.Errorf("--set: %w", err)}
		}
	}
	warnings, err := in.Warnings()
	if len(warnings) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s\n", warnings)
	}
	return err
}

// printPart prints the part that a flag asks for, and nothing else of the install.
func (f *manifestsFlags) printPart(w io.Writer, in *install.Install) error {
	documents, err := install.CRDs()
	text := bytes.Join(documents, []byte("\n---\n"))
	if f.rbac {
		text, err = in.RBAC()
	} else if f.staticPod {
		text, err = in.StaticPod()
	}
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", text)
	}
	return err
}
