# Needs engine=sb3. The position and angle are bounded where an episode ends; the two speeds have no bounds of their own.
name: cartpole
gym_id: CartPole-v1
observation_low: [-2.4, -3.0, -0.21, -3.5]
observation_high: [2.4, 3.0, 0.21, 3.5]
degree: 1
