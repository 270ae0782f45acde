"""Every public class and command beside its fastest peer, on inputs that no other benchmark uses."""
